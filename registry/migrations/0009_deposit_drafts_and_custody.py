import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import registry.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0008_invitation_sender"),
    ]

    operations = [
        migrations.CreateModel(
            name="DepositDraft",
            fields=[
                (
                    "cohort",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="draft",
                        serialize=False,
                        to="registry.cohort",
                    ),
                ),
                ("is_guided", models.BooleanField()),
                ("revision", models.PositiveIntegerField(default=0)),
                ("changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("answers", registry.models.fields.SealedField(default=dict)),
                ("profile_document", registry.models.fields.SealedField(null=True)),
                ("spec_document", registry.models.fields.SealedField(null=True)),
                ("summary_document", registry.models.fields.SealedField(null=True)),
                ("problem_documents", registry.models.fields.SealedField(default=list)),
            ],
        ),
        migrations.AddField(
            model_name="approval",
            name="withdrawn_by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="cohort",
            name="assayed_count",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="cohort",
            name="reader_notes",
            field=registry.models.fields.DocumentField(default=list),
        ),
        migrations.AlterField(
            model_name="cohort",
            name="state",
            field=models.CharField(
                choices=[
                    ("uploaded", "Uploaded"),
                    ("draft", "Draft"),
                    ("accepted", "Accepted"),
                    ("rejected", "Rejected"),
                    ("destroyed", "Destroyed"),
                    ("deleted", "Deleted"),
                ],
                db_index=True,
                default="uploaded",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="kind",
            field=models.CharField(
                choices=[
                    ("accept", "Accept"),
                    ("inspect", "Inspect"),
                    ("preflight", "Preflight"),
                    ("overlap", "Overlap"),
                    ("run", "Run"),
                    ("reproduce", "Reproduce"),
                    ("notify", "Notify"),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="ledgerentry",
            name="event",
            field=models.CharField(
                choices=[
                    ("signature-locked", "Signature Locked"),
                    ("cohort-deposited", "Cohort Deposited"),
                    ("cohort-accepted", "Cohort Accepted"),
                    ("cohort-rejected", "Cohort Rejected"),
                    ("cohort-decrypted", "Cohort Decrypted"),
                    ("cohort-destroyed", "Cohort Destroyed"),
                    ("deposit-deleted", "Deposit Deleted"),
                    ("custody-handed-over", "Custody Handed Over"),
                    ("custodian-added", "Custodian Added"),
                    ("custodian-removed", "Custodian Removed"),
                    ("minimum-set", "Minimum Set"),
                    ("plan-locked", "Plan Locked"),
                    ("plan-amended", "Plan Amended"),
                    ("study-withdrawn", "Study Withdrawn"),
                    ("embargo-lifted", "Embargo Lifted"),
                    ("unblinding-requested", "Unblinding Requested"),
                    ("unblinding-approved", "Unblinding Approved"),
                    ("unblinding-declined", "Unblinding Declined"),
                    ("approval-withdrawn", "Approval Withdrawn"),
                    ("study-unblinded", "Study Unblinded"),
                    ("evaluation-reported", "Evaluation Reported"),
                    ("evaluation-failed", "Evaluation Failed"),
                    ("evaluation-resumed", "Evaluation Resumed"),
                    ("reproduction-finished", "Reproduction Finished"),
                    ("review-signed", "Review Signed"),
                    ("publication-added", "Publication Added"),
                    ("second-factor-reset", "Second Factor Reset"),
                    ("key-rotated", "Key Rotated"),
                    ("rollback-accepted", "Rollback Accepted"),
                ],
                max_length=30,
            ),
        ),
        migrations.CreateModel(
            name="SecondFactorReset",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reason", models.TextField()),
                ("reset_at", models.DateTimeField()),
                (
                    "reset_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="second_factor_resets",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
    ]
